"""Names how an application's own preprocessing differs from the model's."""
