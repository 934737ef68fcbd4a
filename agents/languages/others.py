"""Languages whose files AutoDev knows, but which it does not set up or test. One that learns more gets a module."""

from autodev.agents.languages.base.language import Language, SearchRules
from autodev.agents.languages.base.patterns import DECLARATION, GLOBAL, IMPORT

_KOTLIN_LIKE = SearchRules((DECLARATION, GLOBAL), (IMPORT,))

LANGUAGES = (
    Language("Kotlin", ("kt", "kts"), search=_KOTLIN_LIKE),
    Language("Scala", ("scala",), search=_KOTLIN_LIKE),
    Language("Swift", ("swift",), lock_files=("Podfile.lock", "Package.resolved"), search=_KOTLIN_LIKE),
    Language("Dart", lock_files=("pubspec.lock",), generated_files=("*.g.dart", "*.freezed.dart")),
    Language("Elixir", lock_files=("mix.lock",)),
    Language("Nix", lock_files=("flake.lock",)),
)
