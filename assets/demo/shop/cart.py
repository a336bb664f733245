"""What a basket costs. Prices are whole cents."""

from dataclasses import dataclass

TAX_PERCENT = 10


@dataclass
class Item:
    name: str
    cents: int
    count: int = 1


def subtotal(items: list[Item]) -> int:
    return sum(item.cents * item.count for item in items)


def tax(cents: int) -> int:
    return round(cents * TAX_PERCENT / 100)


def total(items: list[Item]) -> int:
    cents = subtotal(items)
    return cents + tax(cents)
