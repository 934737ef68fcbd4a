web: autodev serve --host 0.0.0.0
