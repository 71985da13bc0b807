mod drain;
mod webhook;
