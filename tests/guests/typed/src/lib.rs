//! Ordinary typed exports, as a component built for Wassette has them, beside `tool-invoke`.

wit_bindgen::generate!({ inline: "
    package test:typed;

    interface geometry {
        record point { x: s32, y: s32, label: option<string> }
        enum axis { horizontal, vertical }
        variant shape { dot, circle(f32), line(tuple<point, point>) }
        flags style { bold, dashed }

        mirror: func(points: list<point>, axis: axis) -> list<point>;
        same: func(shape: shape, style: style, id: u64) -> tuple<shape, style, u64>;
    }

    world typed {
        export geometry;
        export greet: func(name: string, greeting: option<string>) -> string;
        export divide: func(a: u8, b: u8) -> result<u8, string>;
        export nothing: func();
        export tool-invoke: func(input: string) -> string;
    }
" });

use exports::test::typed::geometry::{self, Axis, Point, Shape, Style};

struct Typed;

impl Guest for Typed {
    fn greet(name: String, greeting: Option<String>) -> String {
        format!("{}, {name}", greeting.as_deref().unwrap_or("Hello"))
    }

    fn divide(a: u8, b: u8) -> Result<u8, String> {
        a.checked_div(b).ok_or_else(|| "division by zero".to_owned())
    }

    fn nothing() {}

    fn tool_invoke(input: String) -> String {
        format!("{{\"got\":{input}}}")
    }
}

impl geometry::Guest for Typed {
    fn mirror(points: Vec<Point>, axis: Axis) -> Vec<Point> {
        let mirror = |point: Point| match axis {
            Axis::Horizontal => Point { y: -point.y, ..point },
            Axis::Vertical => Point { x: -point.x, ..point },
        };
        points.into_iter().map(mirror).collect()
    }

    fn same(shape: Shape, style: Style, id: u64) -> (Shape, Style, u64) {
        (shape, style, id)
    }
}

export!(Typed);
