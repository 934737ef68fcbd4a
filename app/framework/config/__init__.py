"""The one reader of a repository's configuration files, `.github/NAME.yml`."""
