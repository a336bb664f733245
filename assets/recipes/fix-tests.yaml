id: fix-tests
name: Fix the failing tests
description: Have the agent run the tests, find the cause of each failure and mend it.
steps:
  - kind: agent
    name: Find and fix the failures
    prompt: |
      Run the project's tests. For each failure, find the cause and fix it in the code. Change a test only if it is
      plainly wrong, and say so. Never skip, delete or weaken a test to make it pass. Run the tests again at the end.
      If they all pass at the start, change nothing.
