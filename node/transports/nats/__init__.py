"""DIS through a NATS server, for sites and clouds that have no multicast between them."""
