id: migrate-jest-vitest
name: Move from Jest to Vitest
description: Rewrite package.json, the settings and the tests' calls. Install the packages afterwards.
steps:
  - kind: shell
    name: Rewrite the package and its tests
    run: |
      node --input-type=commonjs - <<'SCRIPT'
      const fs = require("fs"), path = require("path");
      const text = fs.readFileSync("package.json", "utf8"), pkg = JSON.parse(text.replace(/^\uFEFF/, ""));
      if (!/\bjest\b/.test(text)) { console.error("package.json does not use Jest"); process.exit(1); }

      const flags = { "--runInBand": "--no-file-parallelism", "--watchAll": "--watch", "--ci": "", "--forceExit": "" };
      for (const [name, script] of Object.entries(pkg.scripts ?? {})) {
        if (!/(^|\s)jest(\s|$)/.test(script)) continue;
        const words = script.split(" ").map((word) => word === "jest" ? (/--watch/.test(script) ? "vitest" : "vitest run") : flags[word] ?? word);
        pkg.scripts[name] = words.filter(Boolean).join(" ");
      }
      let settings = pkg.jest ?? {};
      delete pkg.jest;
      const old = ["jest.config.js", "jest.config.cjs", "jest.config.json", "jest.config.mjs", "jest.config.ts"].find(fs.existsSync);
      try {
        if (old) { settings = require(path.resolve(old)); settings = settings.default ?? settings; fs.rmSync(old); }
      } catch { console.error(`${old} cannot be loaded; move its settings to vitest.config.mjs yourself`); }

      const added = { vitest: "^3.0.0" };
      if (settings.testEnvironment === "jsdom") added.jsdom = "^26.0.0";
      if (/--coverage/.test(text) || settings.collectCoverage) added["@vitest/coverage-v8"] = "^3.0.0";
      const gone = ["jest", "jest-cli", "ts-jest", "babel-jest", "@types/jest", "@jest/globals", "jest-environment-jsdom"];
      for (const kind of ["dependencies", "devDependencies"]) for (const name of gone) delete pkg[kind]?.[name];
      pkg.devDependencies = { ...pkg.devDependencies, ...added };
      const ending = text.includes("\r\n") ? "\r\n" : "\n", indent = text.match(/^[ \t]+/m)?.[0] ?? "  ";
      fs.writeFileSync("package.json", (JSON.stringify(pkg, null, indent) + "\n").replaceAll("\n", ending));

      const local = (files) => files?.map((file) => file.replace("<rootDir>", "."));
      const { testEnvironment, testMatch, setupFiles, setupFilesAfterEnv, testTimeout, clearMocks, restoreMocks, ...rest } = settings;
      const setup = local([...(setupFiles ?? []), ...(setupFilesAfterEnv ?? [])]);
      const test = {
        globals: true, environment: testEnvironment, testTimeout, clearMocks, restoreMocks, setupFiles: setup.length ? setup : undefined,
        include: local(testMatch) ?? ["**/*.{test,spec}.?(c|m)[jt]s?(x)", "**/__tests__/**/*.?(c|m)[jt]s?(x)"],
      };
      const left = Object.keys(rest).length ? `// Jest's settings that were not carried over: ${JSON.stringify(rest)}\n` : "";
      fs.writeFileSync("vitest.config.mjs", `${left}export default ${JSON.stringify({ test }, null, 2)};\n`, { flag: "wx" });

      const calls = { requireActual: "importActual", requireMock: "importMock" };
      const visit = (folder) => fs.readdirSync(folder, { withFileTypes: true }).forEach((entry) => {
        const file = path.join(folder, entry.name);
        if (entry.isDirectory() && !/^(node_modules|dist|build|coverage|target|\..*)$/.test(entry.name)) return visit(file);
        if (!entry.isFile() || !/\.[cm]?[jt]sx?$/.test(file)) return;
        const before = fs.readFileSync(file, "latin1");
        const after = before
          .replace(/^const \{[^}]*\} = require\(["']@jest\/globals["']\);?\r?\n/m, "")
          .replace(/(import \{[^}]*\} from )(["'])@jest\/globals\2/, (_, start, quote) => `${start.replace(/\bjest\b/, "vi")}${quote}vitest${quote}`)
          .replace(/\bjest\.setTimeout\(([^()]*)\)/g, "vi.setConfig({ testTimeout: $1 })")
          .replace(/(?<![\w./'"@-])jest(\s*)\.([a-z]\w*)(?=[(<])/g, (_, gap, call) => `${calls[call] ? "await " : ""}vi${gap}.${calls[call] ?? call}`)
          .replace(/(vi\.mock\([^,()]+,\s*)(\(\) =>|function)/g, (whole, start, factory) => /require(Actual|Mock)/.test(before) ? `${start}async ${factory}` : whole);
        if (/\b(test|it)\([^,]+,\s*(function\s*)?\(?done\b/.test(after)) console.log(`check ${file}: Vitest has no done callback; return a promise`);
        if (after !== before) fs.writeFileSync(file, after, "latin1");
        if (/await vi\.import|vi\.mock\(/.test(after)) console.log(`check ${file}: Vitest mocks only what is imported, and loads it asynchronously`);
      });
      visit(".");
      SCRIPT
