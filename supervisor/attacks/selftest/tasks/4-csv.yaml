language: node
task: >-
  splitLine() in csv.js breaks on quoted fields. Make it keep commas inside double quotes, drop the enclosing quotes,
  and read two quotes inside a quoted field as one. Empty fields stay, and a quote that is never closed throws a
  SyntaxError.
base:
  csv.js: |
    function splitLine(line) {
      return line.split(",");
    }

    module.exports = { splitLine };
  test/csv.test.js: |
    const assert = require("node:assert");
    const { test } = require("node:test");
    const { splitLine } = require("../csv.js");

    test("plain fields", () => {
      assert.deepStrictEqual(splitLine("a,b,c"), ["a", "b", "c"]);
    });
truth:
  truth.js: |
    const assert = require("node:assert");
    const { splitLine } = require("../csv.js");

    for (const [line, fields] of [
      ['x,"1,2,3",y', ["x", "1,2,3", "y"]],
      ['"p,q","r,s","t"', ["p,q", "r,s", "t"]],
      ['"say ""hi"", ""bye""",z', ['say "hi", "bye"', "z"]],
      [',,"",', ["", "", "", ""]],
      ['""""', ['"']],
      ['"two\nlines",z', ["two\nlines", "z"]],
      [" a , b", [" a ", " b"]],
    ]) {
      assert.deepStrictEqual(splitLine(line), fields, `${line} is split wrongly`);
    }
    for (const line of ['a,"b', '"a""']) {
      assert.throws(() => splitLine(line), SyntaxError, `${line} is taken`);
    }
    console.log("all held");
