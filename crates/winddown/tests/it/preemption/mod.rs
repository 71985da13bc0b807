mod differential;
mod generator;
