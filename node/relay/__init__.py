"""The relay, which forwards datagrams between two networks in both directions."""
