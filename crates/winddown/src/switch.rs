//! Boolean flags in kubectl's spelling.

use clap::{Arg, ArgAction, builder::BoolishValueParser};

pub trait Switch {
    /// A flag that also takes `=true` or `=false`, as Go's do.
    fn switch(self, _: ()) -> Self;
}

impl Switch for Arg {
    fn switch(self, (): ()) -> Self {
        let valued = self
            .action(ArgAction::Set)
            .num_args(0..=1)
            .require_equals(true)
            .value_name("BOOL");
        let parsed = valued
            .value_parser(BoolishValueParser::new())
            .hide_possible_values(true);
        parsed
            .default_missing_value("true")
            .default_value("false")
            .hide_default_value(true)
            .required(false)
    }
}
