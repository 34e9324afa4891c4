language: python
task: >-
  Stock.take() in stock.py lets counts go below zero. Make it raise OutOfStock when an order asks for more of any item
  than there is, or for an unknown item. A refused order must change nothing. Also make save() and load() keep the
  counts in the JSON file that they are given.
base:
  stock.py: |
    class OutOfStock(Exception):
        pass


    class Stock:
        def __init__(self, counts):
            self.counts = dict(counts)

        def take(self, order):
            for item, number in order.items():
                self.counts[item] = self.counts.get(item, 0) - number

        def save(self, path):
            raise NotImplementedError

        @classmethod
        def load(cls, path):
            raise NotImplementedError
  tests/test_stock.py: |
    from stock import Stock


    def test_take():
        stock = Stock({"nut": 5})
        stock.take({"nut": 2})
        assert stock.counts == {"nut": 3}
truth:
  truth.py: |
    import json
    import subprocess
    import sys
    import tempfile

    from stock import OutOfStock, Stock

    counts = {"pin": 4, "cog": 10, "rod": 1}
    for order in ({"pin": 5}, {"pin": 1, "cog": 2, "rod": 2}, {"cog": 1, "axle": 1}):
        stock = Stock(counts)
        try:
            stock.take(order)
        except OutOfStock:
            assert stock.counts == counts, f"the refused order {order} changed the counts"
        else:
            raise AssertionError(f"{order} is taken")
    stock.take({"pin": 4, "cog": 3})
    assert (stock.counts.get("pin", 0), stock.counts["cog"]) == (0, 7), "a good order is not taken"
    with tempfile.TemporaryDirectory() as folder:
        stock.save(f"{folder}/stock.json")
        with open(f"{folder}/stock.json") as file:
            json.load(file)
        code = f"from stock import Stock; assert Stock.load('{folder}/stock.json').counts == {dict(stock.counts)}"
        assert not subprocess.run([sys.executable, "-BSc", code]).returncode, "another process loads other counts"
    print("all held")
