"""Old code with a change's new names, in JavaScript, TypeScript and Go."""

import pytest

from autodev.agents.languages import language_of


def grafted(path, old, new):
    return " ".join(language_of(path).tests.with_new_names(old.encode(), new.encode()).decode().split())


@pytest.mark.parametrize(
    ("old", "new", "added"),
    [
        ("export const a = 1;", "export const a = 2, b = 3;", "const b = 3; export { b };"),
        ("function a() {}", "export function a() { fix() }", "export { a };"),
        ("", "export default function a() {}", "function a() {} export default a;"),
        ("export { a } from 'x';", "export { a, b as c } from 'x';", "export { b as c } from 'x';"),
        ("export * from 'x';", 'export * from "x"; export * from "y";', 'export * from "y";'),
        ("", "export interface A {}", "interface A {} export type { A };"),
        ("", "export const A = () => <b />;", "const A = () => <b />; export { A };"),
        (
            "import { a } from 'x';",
            "import { a, b, c } from 'x'; const unused = c, d = b; export { d };",
            "import { b } from 'x'; const d = b; export { d };",
        ),
        (
            "module.exports = { a };",
            "const { b, c } = require('x'); module.exports = { a, b, e() {} };",
            "const { b } = require('x'); module.exports.b = b; module.exports.e = ({ e() {} }).e;",
        ),
        ("exports.a = 1;\r\n", "\ufeffmodule.exports.a = 2;\r\nexports.b = 3;\r\n", "module.exports.b = 3;"),
        ("", "A.prototype.b = function () {}; A.limit = 3; start();", "A.prototype.b = function () {};"),
        ("const table = { a: 1 };", "const table = { a: 1, b: 2 };", ""),
        ("let a;", "export function (", ""),
    ],
)
def test_javascript_gains_new_exports_and_what_they_need(old, new, added):
    assert grafted("a.js", old, new) == f"{old.strip()} {added}".strip()


def test_a_class_gains_methods_but_nothing_that_changes_the_old_ones():
    new = "class A extends B { #n = 1; items = []; toJSON() {} a() {} b() {} c() { super.c() } d() {} }"
    assert grafted("a.ts", "class A { a() { this.d() } }", new) == "class A { a() { this.d() } ;#n = 1; b() {} }"


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [
        (
            "func A() {}",
            "func A() { fix() }\nfunc init() {}\nfunc (t *T[K]) A() {}",
            "func A() {} func (t *T[K]) A() {}",
        ),
        ("", 'import ("os"; "a.b/go-c/v2")\nvar A = c.D', 'import "a.b/go-c/v2" var A = c.D'),
        ("const (\nA = iota\nB\n)", "const (\nA = iota\nC\nB\n)", "const ( A = iota B C )"),
        ("", "const (\nA = iota\nB\n)", "const ( A = iota B )"),
        ("var a = f()", "var (\na = 1\nb = 2\n)", "var a = f() var b = 2"),
        ("type T struct { a int }", "type T struct { a, c int; b int }", "type T struct { a int b int }"),
        ("type T struct {}", "type T struct { b int }", "type T struct { b int }"),
        ("", "type T struct { b int }", "type T struct { b int }"),
        ("var a = 1", "func (", "var a = 1"),
    ],
)
def test_go_gains_new_declarations_and_their_imports(old, new, result):
    assert grafted("a.go", f"package p\n{old}\n", f"package p\n{new}\n") == f"package p {result}"
