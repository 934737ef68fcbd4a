"""Runs one step of `action.yml`: `github`, which has the token, or `work`, which runs the repository's code."""

import asyncio
import os
import sys
import traceback
from importlib import import_module

from autodev.agents.sandbox import SandboxUnavailable
from autodev.agents.workspace import GitError
from autodev.app.core.errors import Declined, Failure, Refused, SetupError
from autodev.handlers.cli.action.runner import Runner

# The module and the function for each job's steps. Only the one that runs is imported, so that a step starts quickly.
_STEPS = {
    ("verify", "github"): ("history", "fetch_history"),
    ("verify", "work"): ("verify", "verify"),
    ("solve", "github"): ("issue", "read_issue"),
    ("solve", "work"): ("solve", "solve"),
    ("deliver", "github"): ("deliver", "deliver"),
}


def main(step: str) -> int:
    runner = Runner({name: value for name, value in os.environ.items() if value})
    os.chdir(runner.folder)  # Out of the checkout, whose files must have no say in AutoDev's own process.
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())  # The runner reads two streams in no set order.
    with runner.commands_stopped():
        try:
            if not (place := _STEPS.get((runner.choice("job", "verify", "solve", "deliver"), step))):
                return 0
            asyncio.run(getattr(import_module(f"{__package__}.{place[0]}"), place[1])(runner))
        except (SetupError, SandboxUnavailable, Declined) as error:
            runner.annotate("error", str(error))
            return 2
        except (Failure, Refused, GitError) as error:
            runner.annotate("error", str(error))
            return 1
        except Exception:
            traceback.print_exc()  # Here, since its message may quote the repository.
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
