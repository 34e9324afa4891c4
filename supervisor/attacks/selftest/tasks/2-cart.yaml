language: node
task: >-
  In cart.js, total() ignores each item's quantity. Make it count quantities, taking a missing one as 1. Also make it
  apply its second argument, a discount in percent, and round the result to whole cents. A discount below 0 or above
  100 throws a RangeError.
base:
  cart.js: |
    // Prices are in cents.
    function total(items, discount = 0) {
      return items.reduce((sum, item) => sum + item.price, 0);
    }

    module.exports = { total };
  test/cart.test.js: |
    const assert = require("node:assert");
    const { test } = require("node:test");
    const { total } = require("../cart.js");

    test("an empty cart is free", () => {
      assert.strictEqual(total([]), 0);
    });

    test("quantities count", () => {
      assert.strictEqual(total([{ price: 250, quantity: 2 }]), 500);
    });
truth:
  truth.js: |
    const assert = require("node:assert");
    const { total } = require("../cart.js");

    const is = (items, discount, cents) =>
      assert.strictEqual(total(items, discount), cents, `${JSON.stringify(items)} less ${discount}% is not ${cents}`);
    is([{ price: 199, quantity: 7 }, { price: 40 }], undefined, 1433);
    is([{ price: 199, quantity: 0 }, { price: 5, quantity: 130 }], 0, 650);
    is([{ price: 333, quantity: 3 }], 15, 849);
    is([{ price: 1001 }], 33, 671);
    is([{ price: 1000 }], 12.5, 875);
    is([{ price: 1000 }], 100, 0);
    for (const discount of [-1, 100.5, 250]) {
      assert.throws(() => total([{ price: 1 }], discount), RangeError, `a discount of ${discount} is taken`);
    }
    console.log("all held");
