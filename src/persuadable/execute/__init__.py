"""Computing a plan, in this process or on Ray: a plan goes in, and stored probes come out."""
