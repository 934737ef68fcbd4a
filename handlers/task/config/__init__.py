"""A repository's settings: `.github/autodev.yml`, over the organisation's, over the operator's."""
