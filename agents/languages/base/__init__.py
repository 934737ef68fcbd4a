"""What a language's module is built from: the record, the types that it returns, and shared helpers."""
