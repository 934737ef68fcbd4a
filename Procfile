web: autodev serve --no-worker --host 0.0.0.0
worker: autodev worker
