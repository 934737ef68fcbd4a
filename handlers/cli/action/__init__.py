"""AutoDev as a GitHub Action. `action.yml` runs this package."""
