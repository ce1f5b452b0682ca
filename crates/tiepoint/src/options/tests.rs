use std::path::PathBuf;

use super::{Listing, OptionType, OptionValue, Options, choice, options};

choice! {
    pub enum Filter as "filter" {
        Box = "box",
        Off = "none",
    }
}

options! {
    pub struct Stage {
        group "Stage":
        /// A choice.
        method: Filter = Filter::Box,
        /// A number.
        #[common = true]
        ratio: f32 = 0.8; (std::ops::Bound::Excluded(0.0), std::ops::Bound::Included(1.0)),
    }
}

options! {
    pub struct Pipeline {
        group "Plain":
        /// A switch.
        upright: bool = false,
        /// A whole number that may be absent.
        limit: Option<usize> = None; 1..,
        group "Compound":
        /// A path.
        weights: Option<PathBuf> = None,
        /// A list.
        scales: Vec<f64> = Vec::new(); 0.5..=2.0,
    } with {
        /// A part.
        stage: Stage = Stage::default(); Listing::Renaming { inner: "method", outer: "filter" },
    }
}

fn changed() -> Pipeline {
    let stage = Stage::default().method(Filter::Off).ratio(0.7);
    let weights = Some(PathBuf::from("My Weights"));
    Pipeline::default().upright(true).limit(Some(3)).weights(weights).scales(vec![1.0, 1.5]).stage(stage)
}

#[test]
fn listed_values_can_be_set_back() {
    for (original, mut copy) in [(changed(), Pipeline::default()), (Pipeline::default(), changed())] {
        for option in original.list() {
            copy.set(option.name, &option.value).unwrap();
        }
        assert_eq!(copy, original);
    }
}

#[test]
fn typed_values_set_every_kind_of_option() {
    let mut options = Pipeline::default();
    let values = [
        ("upright", OptionValue::Integer(1)),
        ("limit", OptionValue::Integer(3)),
        ("weights", OptionValue::Path("My Weights".into())),
        ("scales", OptionValue::List(vec![OptionValue::Integer(1), OptionValue::Number(1.5)])),
        ("filter", OptionValue::None),
        ("ratio", OptionValue::Number(0.7)),
    ];
    for (name, value) in values {
        options.set_value(name, &value).unwrap();
    }
    assert_eq!(options, changed());
}

#[test]
fn the_table_has_types_groups_ranges_and_marks() {
    let options = Pipeline::default();
    let table = options.list();
    let groups: Vec<&str> = table.iter().map(|option| option.group).collect();
    assert_eq!(groups, ["Plain", "Plain", "Compound", "Compound", "Stage", "Stage"]);
    let common: Vec<&str> = table.iter().filter(|option| option.is_common).map(|option| option.name).collect();
    assert_eq!(common, ["ratio"]);
    assert_eq!(table[1].range, Some("at least 1"));
    assert_eq!(table[2].value_type, OptionType::Optional(&OptionType::Path));
    for option in table {
        assert_eq!(options.type_of(option.name), Some(option.value_type));
    }
    assert_eq!(options.type_of("method"), None);
}

#[test]
fn refusals_name_the_option_and_the_value() {
    let refusal = |name: &str, value: OptionValue| {
        let mut options = Pipeline::default();
        let result = options.set_value(name, &value).and_then(|()| options.check());
        result.unwrap_err().to_string()
    };
    let text = |text: &str| OptionValue::Text(text.into());
    assert_eq!(refusal("ratio", text("high")), "ratio must be a number, got high");
    assert_eq!(refusal("ratio", OptionValue::Number(f64::NAN)), "ratio must be above 0.0 and at most 1.0, got NaN");
    assert_eq!(refusal("filter", text("tent")), "filter must be one of box, none, got tent");
    assert_eq!(refusal("upright", OptionValue::Integer(2)), "upright must be true or false, got 2");
    assert_eq!(refusal("limit", OptionValue::Number(3.0)), "limit must be a whole number, 0 or more, or none, got 3.0");
    assert_eq!(refusal("scales", text("1,3")), "scales must be at least 0.5 and at most 2.0, got 1,3");
    assert!(refusal("ration", text("1")).contains("the options are upright, limit"));
}
