"""The dashboard. `site.py` lists its pages."""
