"""The printed receipt."""

from cart import Item, total


def money(cents: int) -> str:
    return f"${cents // 100}.{cents % 100:02}"


def label(item: Item) -> str:
    return f"{item.count} x {item.name}"


def receipt(items: list[Item]) -> str:
    lines = [label(item) for item in items]
    return "\n".join([*lines, money(total(items))])
