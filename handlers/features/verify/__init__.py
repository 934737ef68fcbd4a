"""The evidence check for anybody's pull request. It calls no model and writes no comment."""
