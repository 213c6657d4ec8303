//! MCP, REST and A2A on the wire: the fronts that agents call and the upstreams that serve them.
