import unittest

from cart import Item, total
from receipt import money


class Shop(unittest.TestCase):
    def test_adds_tax(self):
        self.assertEqual(total([Item("tea", 500, 2)]), 1100)

    def test_prints_money(self):
        self.assertEqual(money(1105), "$11.05")
