//! Flags made from the library's tables of options.

use clap::builder::Resettable;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use tiepoint::{Detector, OptionInfo, Options};

/// A flag for each option of `T`, for `#[command(flatten)]`. Switches take `--upright` or `--upright=false`.
#[derive(Clone, Default)]
pub struct Flags<T>(pub T);

/// Adds a flag for each option that has none yet.
fn add(command: Command, options: Vec<OptionInfo>) -> Command {
    options.into_iter().fold(command, |command, option| {
        if command.get_arguments().any(|known| known.get_id() == option.name) {
            return command;
        }
        let help = format!("{} [default: {}]", option.help.trim_end_matches('.'), option.value);
        let flag = Arg::new(option.name).long(option.name.replace('_', "-")).help(help).hide_possible_values(true);
        command.arg(match option.choices {
            [] => flag.value_name("N").allow_negative_numbers(true),
            ["true", "false"] => {
                flag.value_name("false").num_args(0..=1).require_equals(true).default_missing_value("true")
            }
            choices => flag.value_name(choices.join("|")),
        })
    })
}

/// Sets each of `names` that the command line gives.
fn apply(matches: &ArgMatches, names: Vec<OptionInfo>, options: &mut impl Options) -> Result<(), clap::Error> {
    let given = names.iter().filter_map(|option| Some((option.name, matches.get_one::<String>(option.name)?)));
    let result =
        given.into_iter().try_for_each(|(name, value)| options.set(name, value)).and_then(|()| options.check());
    result.map_err(|error| clap::Error::raw(clap::error::ErrorKind::ValueValidation, error))
}

impl<T: Options + Default> Args for Flags<T> {
    fn augment_args(command: Command) -> Command {
        add(command, T::default().list())
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<T: Options + Default> FromArgMatches for Flags<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self::default();
        flags.update_from_arg_matches(matches).map(|()| flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        apply(matches, self.0.list(), &mut self.0)
    }
}

/// `--method`, and a flag for each option of any method.
#[derive(Clone, Default)]
pub struct DetectorFlags(pub Detector);

fn detector_options() -> impl Iterator<Item = (&'static str, Vec<OptionInfo>)> {
    let methods = [("sift", "Options of all methods, or of sift and gloh"), ("surf", "Options of surf alone")];
    methods.into_iter().filter_map(|(method, heading)| Some((heading, method.parse::<Detector>().ok()?.list())))
}

impl Args for DetectorFlags {
    fn augment_args(command: Command) -> Command {
        let heading = command.get_next_help_heading().map(String::from);
        let method = Arg::new("method").long("method").value_name("sift|gloh|surf").default_value("sift");
        let command = command.arg(method.value_parser(str::parse::<Detector>).help("The kind of feature"));
        let command = detector_options()
            .fold(command, |command, (title, options)| add(command.next_help_heading(title), options));
        command.next_help_heading(heading.map(clap::builder::Str::from).map_or(Resettable::Reset, Resettable::Value))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for DetectorFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut detector = matches.get_one::<Detector>("method").cloned().unwrap_or_default();
        apply(matches, detector_options().flat_map(|group| group.1).collect(), &mut detector)?;
        Ok(Self(detector))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
