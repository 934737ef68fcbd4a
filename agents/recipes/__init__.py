"""Find the recipe by which a repository's tests really run: try each on a commit, and keep the best."""

from autodev.agents.recipes.recipe import Recipe, Trial, TrialResult, suites_of
from autodev.agents.recipes.trials import Trials

__all__ = ["Recipe", "Trial", "TrialResult", "Trials", "suites_of"]
