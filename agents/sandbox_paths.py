"""Where things are inside the sandbox."""

WORKDIR = "/workspace"  # The checkout.
DEPS = "/deps"  # What set-up has installed. Later commands can only read it.
BUILD_CACHE = ".autodev-cache"  # In the checkout: what compilers keep from one command to the next.
