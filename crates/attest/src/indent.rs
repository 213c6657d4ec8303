//! Writes indented JSON without changing any number or string, which `serde_json` would do.

use custody_evidence::Json;

/// The text of a file that holds `value`, each level indented by one more `unit`.
pub fn indented(value: &Json, unit: &str) -> String {
    let mut writer = Writer { text: String::new(), unit, depth: 0 };
    writer.value(value);
    writer.text + "\n"
}

struct Writer<'a> {
    text: String,
    unit: &'a str,
    depth: usize,
}

impl Writer<'_> {
    fn value(&mut self, value: &Json) {
        match value {
            Json::Array(items) if !items.is_empty() => self.block(['[', ']'], items, Self::value),
            Json::Object(members) if !members.is_empty() => {
                self.block(['{', '}'], members.iter(), |writer, (key, member)| {
                    Json::from(key).write_to(&mut writer.text);
                    writer.text.push_str(": ");
                    writer.value(member);
                });
            }
            _ => value.write_to(&mut self.text),
        }
    }

    fn block<T>(
        &mut self,
        [open, close]: [char; 2],
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T),
    ) {
        self.depth += 1;
        for (position, item) in items.into_iter().enumerate() {
            self.text.push(if position == 0 { open } else { ',' });
            self.new_line();
            write(self, item);
        }
        self.depth -= 1;
        self.new_line();
        self.text.push(close);
    }

    fn new_line(&mut self) {
        self.text.push('\n');
        self.text.extend(std::iter::repeat_n(self.unit, self.depth));
    }
}
