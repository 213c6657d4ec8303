//! Fronts and upstreams against each other and against small servers, over real sockets and pipes.

mod a2a;
mod bad_input;
mod children;
mod diagnoses;
mod front;
mod masking;
mod noise;
mod oauth;
mod old_transport;
mod openapi;
mod pairings;
mod recovery;
mod rest;
mod sessions;
mod stdio;
mod support;
mod upstreams;
