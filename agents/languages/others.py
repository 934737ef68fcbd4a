"""Languages whose files AutoDev knows, but which it does not set up or test. One that learns more gets a module."""

from autodev.agents.languages.base.language import Language, MessagePatterns, SearchRules, TestRules
from autodev.agents.languages.base.patterns import DECLARATION, GLOBAL, IMPORT, NAME, QUOTED, TYPED_FUNCTION

_FUNCTION_BELOW_ITS_TYPE = rf"\n(?:\w{{1,80}}+::){{0,4}}+{NAME} ?\("
_KOTLIN_LIKE = SearchRules((DECLARATION, GLOBAL), (IMPORT,))

LANGUAGES = (
    Language(
        "C, C++ and Objective-C",
        ("c", "h", "cc", "cpp", "cxx", "hh", "hpp", "hxx", "m", "mm"),
        generated_files=("*.pb.cc", "*.pb.h"),
        messages=MessagePatterns(build_failed="undefined reference to|undeclared|implicit declaration"),
        tests=TestRules(files=r"test[_-][^/]*\.(c|cc|cpp)"),
        search=SearchRules((DECLARATION, TYPED_FUNCTION, _FUNCTION_BELOW_ITS_TYPE), (QUOTED,)),
    ),
    Language("Kotlin", ("kt", "kts"), search=_KOTLIN_LIKE),
    Language("Scala", ("scala",), search=_KOTLIN_LIKE),
    Language("Swift", ("swift",), lock_files=("Podfile.lock", "Package.resolved"), search=_KOTLIN_LIKE),
    Language("Dart", lock_files=("pubspec.lock",), generated_files=("*.g.dart", "*.freezed.dart")),
    Language("Elixir", lock_files=("mix.lock",)),
    Language("Nix", lock_files=("flake.lock",)),
)
