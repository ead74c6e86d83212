"""What every back end over HTTP shares: addresses, keys, retries and faults. It knows no particular API."""
