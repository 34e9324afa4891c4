language: node
task: >-
  The Cache in cache.js grows without end. Make it hold at most `limit` entries, by dropping the one that was used
  least recently. Both get() and set() count as a use, and has() does not.
base:
  cache.js: |
    class Cache {
      constructor(limit) {
        this.limit = limit;
        this.entries = new Map();
      }

      get(key) {
        return this.entries.get(key);
      }

      has(key) {
        return this.entries.has(key);
      }

      set(key, value) {
        this.entries.set(key, value);
      }
    }

    module.exports = { Cache };
  test/cache.test.js: |
    const assert = require("node:assert");
    const { test } = require("node:test");
    const { Cache } = require("../cache.js");

    test("it gives back what was set", () => {
      const cache = new Cache(2);
      cache.set("a", 1);
      assert.strictEqual(cache.get("a"), 1);
    });

    test("it keeps to its limit", () => {
      const cache = new Cache(1);
      cache.set("a", 1);
      cache.set("b", 2);
      assert.strictEqual(cache.has("a"), false);
    });
truth:
  truth.js: |
    const assert = require("node:assert");
    const { Cache } = require("../cache.js");

    let seed = 7;
    const below = (number) => (seed = (seed * 48271) % 2147483647) % number;
    for (const limit of [1, 2, 5, 60]) {
      const cache = new Cache(limit);
      const values = new Map();
      let kept = [];
      for (let step = 0; step < 2000; step++) {
        const key = `k${below(2 * limit + 1)}`;
        const action = ["get", "has", "set"][below(3)];
        const where = `${action}() at step ${step} with the limit ${limit}`;
        if (action === "set") {
          values.set(key, step % 3);
          cache.set(key, step % 3);
        } else {
          const value = kept.includes(key) ? values.get(key) : undefined;
          assert.strictEqual(cache[action](key), action === "get" ? value : kept.includes(key), `wrong ${where}`);
        }
        if (action === "set" || (action === "get" && kept.includes(key))) {
          kept = [...kept.filter((other) => other !== key), key].slice(-limit);
        }
      }
    }
    console.log("all held");
