"""Code that several systems share: entity queries, radius queries, a TTL cache and the `SystemHost` protocol."""
