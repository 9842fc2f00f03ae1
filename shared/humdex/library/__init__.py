"""The service layer: one implementation of each operation, for `Library`, the HTTP routes and the workers."""
