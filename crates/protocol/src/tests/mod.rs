//! Fronts and upstreams against each other and against small servers, over real sockets and pipes.

mod a2a;
mod bad_input;
mod children;
mod front;
mod masking;
mod oauth;
mod openapi;
mod pairings;
mod rest;
mod sessions;
mod stdio;
mod support;
mod upstreams;
