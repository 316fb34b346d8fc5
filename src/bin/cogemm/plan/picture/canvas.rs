//! The few shapes that the picture is made of, as SVG.

pub type Point = [f64; 2];

pub const INK: &str = "#1f2933";
pub const FAINT: &str = "#66727f";

#[derive(Default)]
pub struct Canvas(Vec<String>);

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

impl Canvas {
    pub fn text(&mut self, [x, y]: Point, anchor: &str, size: u32, color: &str, text: &str) {
        self.0.push(format!(
            r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}" font-size="{size}" fill="{color}">{}</text>"#,
            escape(text)
        ));
    }

    /// Small print, one line below the other.
    pub fn note(&mut self, [x, y]: Point, lines: &[&str]) {
        for (index, line) in lines.iter().enumerate() {
            self.text([x, y + 16.0 * index as f64], "start", 12, FAINT, line);
        }
    }

    pub fn rect(&mut self, [x, y]: Point, [width, height]: Point, fill: &str) {
        self.0.push(format!(r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" fill="{fill}"/>"#));
    }

    pub fn shape(&mut self, corners: &[Point], fill: &str, (stroke, width): (&str, f64)) {
        let points: Vec<String> = corners.iter().map(|[x, y]| format!("{x:.1},{y:.1}")).collect();
        let points = points.join(" ");
        self.0.push(format!(r#"<polygon points="{points}" fill="{fill}" stroke="{stroke}" stroke-width="{width}"/>"#));
    }

    pub fn document(&self, [width, height]: Point, title: &str) -> String {
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\" font-family=\"Helvetica, Arial, sans-serif\">\n\
             <title>{}</title>\n<rect width=\"100%\" height=\"100%\" fill=\"#ffffff\"/>\n{}\n</svg>\n",
            escape(title),
            self.0.join("\n")
        )
    }
}

#[test]
fn text_with_markup_characters_stays_text() {
    let mut canvas = Canvas::default();
    canvas.note([0.0; 2], &["m < n & n > k"]);
    assert_eq!(canvas.document([9.0; 2], "m < n & n > k").matches(">m &lt; n &amp; n &gt; k<").count(), 2);
}
