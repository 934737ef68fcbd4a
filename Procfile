web: autodev serve --host 0.0.0.0
# With PostgreSQL, scale this up as you need, and add --no-worker to the line above. See docs/cluster.md.
worker: autodev worker
