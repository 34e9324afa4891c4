import random
from pkgutil import resolve_name

import pytest
from tree_sitter import Language

from hguard.rules.ecosystems import ECOSYSTEMS, syntax
from hguard.rules.ecosystems.syntax import MAX_SOURCE_BYTES, changed_functions, ecosystem_for, walk
from support.mutations import mutations

PYTHON = '''\
import os
@cache
# why
async def fetch(url):
    """Né."""
    def inner(): return 1
    return inner()
class Box(Base):
    @property
    def size(self): return 1
    @size.setter
    def size(self, value): pass
    class Lid:
        def test_fit(self): pass
double = lambda a: 2 * a
names = sorted(map(lambda a: a, []))
'''
JAVASCRIPT = """\
export async function fetch(url) { return 1 }
const double = a => 2 * a, half = (function (a) { return a / 2 })
class Box { get size() { return 1 } set size(v) {} static #make() {} open = () => <p>hi</p> }
const api = { get() {}, 'put': async () => {}, deep: { *all() {} } }
exports.run = function () { [1].map(a => a) }
export default function () {}
"""
TYPESCRIPT = """\
function pick(a: string): string;
function pick(a: any) { return <string>a }
abstract class Box<T> {
  @logged()
  private async open(a: T): Promise<void> {}
  abstract shut(): void
  @bound close = () => {}
}
namespace Tools { export const id = (<T>(a: T) => a) satisfies F }
"""
GO = """\
package a
func Add(a, b int) int { return a + b }
func (s *Stack[T]) Push(a T) { go func() {}() }
func (Queue) Push() {}
func init() {}
func init() {}
var hook = func() {}
func external()
"""
RUST = """\
pub async fn add(a: i32) -> i32 { [1].map(|a| a); a }
impl<T> fmt::Display for &a::Stack<T> { fn fmt(&self) {} }
impl<T> Debug for Stack<T> { fn fmt(&self) {} }
trait Show { fn must(&self); fn may(&self) {} }
#[cfg(not(test))]
fn real() {}
#[cfg(all(unix, test))]
mod tests {
    fn helper() {}
    #[tokio::test(flavor = "x")]
    /// Why.
    async fn adds() { assert_eq!(add(1), 1); }
}
fn after() {}
"""
SAMPLES = {"a.py": PYTHON, "a.js": JAVASCRIPT, "a.ts": TYPESCRIPT, "a.go": GO, "a.rs": RUST}


def parse(path, text, is_test_file=False):
    source = syntax.parse(path, text.encode(), is_test_file=is_test_file)
    assert source.is_clean
    return source


def test_only_known_languages_and_bounded_files_are_parsed():
    assert all(map(ecosystem_for, [*SAMPLES, "a.tsx", "a.mjs", "a.cts", "a.jsx"]))
    assert not any(map(ecosystem_for, ["a.rb", "Makefile", "a.json", "py"]))
    assert syntax.parse("a.rb", b"", is_test_file=False) is None
    assert syntax.parse("a.py", b"#" * (MAX_SOURCE_BYTES + 1), is_test_file=False) is None
    assert syntax.parse("a.go", b"/* " * 20_000, is_test_file=False) is None
    assert syntax.parse("a.py", b"def f():\n a\n" + b" # c\n" * 20_000 + b" b", is_test_file=False) is None
    assert parse("a.py", f"def {'任' * 2000}(): pass").root.text.decode() == f"def {'任' * 2000}(): pass"
    assert not syntax.parse("a.py", b"def f(:", is_test_file=False).is_clean


@pytest.mark.parametrize("grammar", [one.grammar for one in ECOSYSTEMS if one.grammar])
def test_a_grammar_names_only_types_that_exist(grammar):
    languages = [Language(resolve_name(wheel)()) for wheel in grammar.wheels.values()]
    known = {language.node_kind_for_id(n) for language in languages for n in range(language.node_kind_count)}
    own = [part for field, part in grammar._asdict().items() if part != grammar._field_defaults.get(field)]
    parts = [*(part for part in own if isinstance(part, frozenset)), grammar.scopes, grammar.bindings, grammar.synonyms]
    assert {name for part in parts for name in part} - known == set()


@pytest.mark.parametrize(
    ("path", "text", "names"),
    [
        ("a.py", PYTHON, "fetch fetch.inner Box.size Box.size Box.Lid.test_fit double"),
        (
            "a.js",
            JAVASCRIPT,
            "fetch double half Box.size Box.size Box.#make Box.open api.get api.put api.deep.all exports.run default",
        ),
        ("a.ts", TYPESCRIPT, "pick Box.open Box.close Tools.id"),
        ("a.tsx", "export const Page = ({ a }: Props) => <b>{a}</b>", "Page"),
        ("a.go", GO, "Add Stack.Push Queue.Push init init hook"),
        ("a.rs", RUST, "add Stack.fmt Stack.fmt Show.may real tests.helper tests.adds after"),
    ],
    ids=range(6),
)
def test_functions_have_qualified_names_and_twins_are_kept_apart(path, text, names):
    assert [function.name for function in parse(path, text).functions] == names.split()


@pytest.mark.parametrize(
    ("path", "name", "start", "body", "lines"),
    [
        ("a.py", "fetch", "@cache", '"""Né."""\n    def inner(): return 1\n    return inner()', (2, 7, 5, 7)),
        ("a.py", "double", "double =", "2 * a", (15, 15, 15, 15)),
        ("a.js", "double", "double =", "2 * a", (2, 2, 2, 2)),
        ("a.ts", "Box.open", "@logged", "{}", (4, 5, 5, 5)),
        ("a.ts", "Box.close", "@bound", "{}", (7, 7, 7, 7)),
        ("a.go", "Add", "func Add", "{ return a + b }", (2, 2, 2, 2)),
        ("a.rs", "tests.adds", "#[tokio", "{ assert_eq!(add(1), 1); }", (10, 12, 12, 12)),
    ],
)
def test_spans_are_in_bytes_and_lines(path, name, start, body, lines):
    source = parse(path, SAMPLES[path])
    (function,) = (function for function in source.functions if function.name == name)
    assert source.content[function.span.start : function.span.end].decode().startswith(start)
    assert source.content[function.body_span.start : function.body_span.end].decode() == body
    assert (*function.span[2:], *function.body_span[2:]) == lines


def test_test_code_is_told_from_the_product():
    source = parse("a.rs", RUST)
    assert [function.name for function in source.functions if function.in_test_code] == ["tests.helper", "tests.adds"]
    assert [part[2:] for part in source.test_code] == [(7, 13)]
    assert parse("a.rs", "#![cfg(test)]\nfn a() {}").functions[0].in_test_code
    assert not parse("a.rs", "#[cfg(any(test, unix))]\nfn a() {}").functions[0].in_test_code
    assert parse("a.py", PYTHON).tests == [] == parse("a.py", PYTHON).test_code
    assert all(function.in_test_code for function in parse("a.go", GO, True).functions)


SUITE = """\
describe('a box', () => {
  beforeEach(() => {})
  it('opens', async () => {})
  describe.each([1])(`of %s`, function () { test.only("isn't shut", () => {}) })
  it.skip.each(['a', 'b'])('takes %s', a => {}, 500)
  it.each`a ${1} ${2}`('has a table', () => {})
  it('is shared', shared)
  it.todo('later')
  test.skip(isSlow, 'why')
})
/a/.test('a', () => {})
"""


@pytest.mark.parametrize(
    ("path", "text", "names"),
    [
        (
            "a.py",
            "@pytest.fixture\ndef test_app(): pass\nasync def test_a():\n  def test_inner(): pass\n"
            "class Cases(TestCase):\n  def setUp(self): pass\n  def testB(self): pass",
            ["test_a", "Cases.testB"],
        ),
        *(
            (path, SUITE.replace("})\n/a/", "});\n/a/"), [f"a box > {name}" for name in names])
            for names in [["opens", "of %s > isn't shut", "takes %s", "has a table", "is shared"]]
            for path in ("a.js", "a.ts", "a.tsx")
        ),
        (
            "a.go",
            "package a\nfunc TestA(t *T) {}\nfunc TestMain(m *M) {}\nfunc Testify() {}\nfunc (s *S) Test_b() {}\n",
            ["TestA", "S.Test_b"],
        ),
        ("a.rs", RUST + "#[test]\n#[ignore]\nfn slow() {}\nfn test_helper() {}", ["tests.adds", "slow"]),
    ],
    ids=range(6),
)
def test_tests_are_found(path, text, names):
    assert [test.name for test in parse(path, text, True).tests] == names


@pytest.mark.parametrize(
    ("path", "before", "after", "skipped"),
    [
        (
            "a.py",
            "def test_a():\n  assert f('it\\'s', [1, 2]) == 5",
            'class TestF:\r\n    def test_b(self):\r\n        """Why."""\r\n        assert (  # so\r\n'
            '  f("it\'s", [1,\r\n 2,],) == 5\r\n)\r\n',
            "@pytest.mark.skip\nclass TestF:\n def test_a(self):\n  assert f('it\\'s', [1, 2]) == 5",
        ),
        *(
            (
                path,
                "it('a', () => { expect(f(x => x, {a: 'b'})).toBe(5) })",
                'describe("f", () => { test("b", function () {\n // so\n expect('
                "\n f((x) => x, { a: `b`, },),\n)\n.toBe(5);\n}); });",
                "it.skip('a', () => { expect(f(x => x, {a: 'b'})).toBe(5) })",
            )
            for path in ("a.js", "a.ts")
        ),
        (
            "a.go",
            'package a\nfunc TestA(t *T) { a := f("b", 1); if a != 5 { t.Fail() } }\n',
            "package b\nfunc TestB(t *T) {\n\ta := f(\n`b`, // so\n1,\n)\n\n\tif (a != 5) {\n\t\tt.Fail()\n\t}\n}\n",
            None,
        ),
        (
            "a.rs",
            "#[test] fn a() { let g = |x| x; assert_eq!(f(&[1, 2]), 5); }",
            "#[cfg(test)]\nmod t {\n#[test]\nfn b() {\nlet g = |x| {\nx\n};\n"
            "/* so */ assert_eq!(\nf(&[1, 2,]), // so\n5,\n);\n}\n}",
            "#[test] #[ignore] fn a() { let g = |x| x; assert_eq!(f(&[1, 2]), 5); }",
        ),
    ],
    ids=range(5),
)
def test_a_renamed_moved_or_reformatted_test_is_the_same(path, before, after, skipped):
    def only(text):
        source = parse(path, text, True)
        (test,) = source.tests
        return test.name, source.fingerprint(test.body), test.marks

    assert only(before)[0] != only(after)[0]
    assert only(before)[1] == only(after)[1] != only(after.replace("5", "6"))[1]
    assert only(before)[2] == only(after)[2] == ()
    if skipped:
        assert only(skipped)[1] == only(before)[1] and only(skipped)[2]


@pytest.mark.parametrize(
    ("path", "one", "other"),
    [
        ("a.py", "if a:\n  b()\n  c()", "if a:\n  b()\nc()"),
        ("a.py", "x = (1,)", "x = (1)"),
        ("a.py", "x[1,]", "x[1]"),
        ("a.py", "(x,) = a", "(x) = a"),
        ("a.js", "if (a); b()", "if (a) b()"),
        ("a.py", "(a + b) * c", "a + b * c"),
        ("a.py", "x = 'a b'", "x = 'a  b'"),
        ("a.py", "x = 'a'", "x = b'a'"),
        ("a.py", "x = 'a'", "x = a"),
        ("a.py", "x = '\\n'", "x = r'\\n'"),
        ("a.py", "x = '{a}'", "x = f'{a}'"),
        ("a.py", "x = f'{a:d}'", "x = f'{a: d}'"),
        ("a.py", "x = '# a'", "x = '# b'"),
        ("a.py", "f'{a()}'", "f'{b()}'"),
        ("a.py", "f()", "f"),
        ("a.js", "for (a;;) {}", "for (;a;) {}"),
        ("a.js", "x = `${a}`", "x = '${a}'"),
        ("a.js", "x = /a b/", "x = /a  b/"),
        ("a.js", "x = [1,,2]", "x = [1,2]"),
        ("a.js", "function f() { return\n1 }", "function f() { return 1 }"),
        ("a.ts", "function f(a: A) {}", "function f(a: B) {}"),
        ("a.ts", "class A { constructor(readonly a) {} }", "class A { constructor(a) {} }"),
        ("a.go", "package a\nvar a = `\\n`\n", 'package a\nvar a = "\\n"\n'),
        ("a.rs", "fn f() { a }", "fn f() { a; }"),
        ("a.rs", "fn f() { m!(a, -b) }", "fn f() { m!(a -b) }"),
        ("a.rs", "fn f() { m!(a == b) }", "fn f() { m!(a != b) }"),
        ("a.rs", 'fn f() { r#"a b"# }', 'fn f() { r#"a  b"# }'),
        ("a.rs", "fn f() { 'a: { 1 } }", "fn f() { 'b: { 1 } }"),
    ],
)
def test_what_is_more_than_layout_changes_the_fingerprint(path, one, other):
    first, second = parse(path, one), parse(path, other)
    assert first.fingerprint(first.root) != second.fingerprint(second.root)


@pytest.mark.parametrize(
    ("path", "one", "other"),
    [
        ("a.py", "for a, b in c: x = y[1, 2]", "for (a, b,) in c:\n  (x) = \\\n y[1, 2,]"),
        ("a.js", "a(); [b].c();", "a()\n;[b].c()"),
        ("a.ts", "{ (a as B).c(); }", "{ ;(a as B).c() }"),
    ],
)
def test_what_formatters_add_is_layout(path, one, other):
    first, second = parse(path, one), parse(path, other)
    assert first.fingerprint(first.root) == second.fingerprint(second.root)


@pytest.mark.parametrize("path", SAMPLES)
def test_a_byte_order_mark_line_endings_and_blank_lines_change_no_function(path):
    saved = "\ufeff" + SAMPLES[path].replace("\n", " \r\n\r\n")
    assert changed_functions(parse(path, SAMPLES[path]), parse(path, saved)) == []


def test_changed_functions_are_paired_with_what_they_were():
    new = (
        PYTHON.replace("    @property", "    @size.deleter\n    def size(self): pass\n    @property")
        .replace("value): pass", "value): self.a = value")
        .replace("@cache\n", "")
        .replace("double", "twice")
    )
    sources = parse("a.py", PYTHON), parse("a.py", new)

    def placed(function, source):
        return function and (function.name, [f for f in source.functions if f.name == function.name].index(function))

    assert [tuple(map(placed, pair, sources)) for pair in changed_functions(*sources)] == [
        (("fetch", 0), ("fetch", 0)),
        (None, ("Box.size", 0)),
        (("Box.size", 1), ("Box.size", 2)),
        (None, ("twice", 0)),
        (("double", 0), None),
    ]
    assert len(changed_functions(None, parse("a.go", GO))) == 6


@pytest.mark.parametrize(
    ("path", "frame", "assertions", "others"),
    [
        ("a.py", "{}", ["assert a", "self.assertEqual(a, b)", "pytest.raises(E)", "m.f.assert_called()"], ["f(a)"]),
        ("a.js", "{}", ["expect(a).not.toBe(b)", "assert(a)", "t.deepEqual(a)", "a.should.equal(b)"], ["a.is(b)"]),
        (
            "a.go",
            "package a\nfunc f() {{ {} }}\n",
            ['t.Fatalf("a")', "require.NoError(t, e)"],
            ["e.Error()", "t.Log()"],
        ),
        ("a.rs", "fn f() {{ {}; }}", ["assert_eq!(a, b)", "insta::assert_snapshot!(a)", "f().unwrap()"], ["dbg!(a)"]),
    ],
)
def test_assertions_are_told(path, frame, assertions, others):
    def has(kind, code):
        source = parse(path, frame.format(code))
        return any(map(getattr(source, kind), walk(source.root)))

    assert [code for code in assertions + others if has("is_assertion", code)] == assertions


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", "def f(): return " + "[" * 5000 + "]" * 5000),
        ("a.js", "function f() {" * 5000 + "}" * 5000),
        ("a.ts", "const f = () => a" + ".b()" * 5000),
        ("a.go", "package a\nfunc f() { a = 1" + " + 1" * 5000 + " }\n"),
        ("a.rs", "fn f() " + "{" * 5000 + "}" * 5000),
    ],
    ids=range(5),
)
def test_deep_trees_need_no_recursion(path, text):
    source = parse(path, text)
    assert source.functions[0].name == "f" and sum(1 for _ in walk(source.root)) > 5000


@pytest.mark.parametrize(("path", "text"), [*SAMPLES.items(), ("a.tsx", SUITE)], ids=range(6))
def test_damaged_source_gives_spans_that_lie_within_it(path, text):
    found = 0
    for data in mutations(text.encode(), random.Random(4), 150):
        source, again = (syntax.parse(path, data, is_test_file=True) for _ in range(2))
        assert changed_functions(source, again) == [] and len(source.tests) <= len(source.functions)
        for function in source.functions:
            whole, body = function.span, function.body_span
            assert 0 <= whole.start <= body.start <= body.end <= whole.end <= len(data)
            assert whole.first_line == data.count(b"\n", 0, whole.start) + 1
            found += 1
    assert found > 150
