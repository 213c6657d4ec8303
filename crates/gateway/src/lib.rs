//! The call pipeline: checks each tool call, forwards it and leaves a receipt.
