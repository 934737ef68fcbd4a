"""The REST and GraphQL endpoints: a module per area, behind one gateway."""
