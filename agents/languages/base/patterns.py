"""Patterns by which `locate` finds what a file defines and imports. The first group is the name.

Each begins at a line break or a keyword and repeats possessively or a bounded number of times, so no content makes it
slower than linear.
"""

LINE = r"\n[ \t]*+"
NAME = r"([A-Za-z_$][\w$]{0,79}+)"
_MODIFIERS = (
    r"(?:(?:export|default|declare|pub(?:\(\w++\))?|public|private|protected|internal|static|final|abstract|sealed|open"
    r"|override|partial|readonly|data|inline|suspend|async|unsafe|typedef|const(?= fn| enum)|enum(?= class)) ){0,6}+"
)
DECLARATION = (
    rf"{LINE}{_MODIFIERS}(?:class|interface|struct|enum|union|trait|record|object|module|type|def|fn|fun|func"
    rf"|function\*?|macro_rules!|#define) ++(?:\([^()\n]{{0,100}}+\) |<[^>\n]{{0,100}}+> )?(?:\w{{1,80}}+\.)?{NAME}"
)
GLOBAL = rf"\n{_MODIFIERS}(?:const|let|var|val) ++{NAME}"
_NO_STATEMENT = r"(?!(?:if|else|for|foreach|while|switch|case|catch|return|new|throw|await|yield|using|function)\b)"
TYPED_FUNCTION = (
    rf"{LINE}{_NO_STATEMENT}(?:\w[\w<>\[\],.:?]{{0,80}}+[ *&]{{1,4}}+|<\w++> ){{1,8}}+"
    rf"(?:\w{{1,80}}+::){{0,4}}+{NAME}\("
)
METHOD = (
    rf"{LINE}{_MODIFIERS}(?:[gs]et )?{_NO_STATEMENT}(?:[\w$]{{1,80}}+\.){{0,3}}+{NAME}"
    r"(?:(?:<[^>\n]{0,100}+>)?\([^()\n]{0,200}+\)(?::[^{\n]{0,100}+| ?)\{"
    r"|(?::| =) (?:async )?(?:function\b|\([^()\n]{0,200}+\) =>))"
)

PATH = r"([\w@./\\:-]{1,200}+)"
IMPORT = rf"{LINE}(?:import(?: static)?|using(?: static)?|(?:pub )?(?:use|mod)) {PATH}"
QUOTED = rf"(?:from|import|require(?:_relative|_once)?|include(?:_once)?)[ (]{{1,2}}+['\"<]{PATH}"
