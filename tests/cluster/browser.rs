//! Headless Chromium, by WebDriver.

use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use base64::Engine;
use serde_json::{Value, json};

use crate::support::http::curl;
use crate::support::{Background, wait_for, wait_until};

pub const TAB: char = '\u{e004}';
pub const ENTER: char = '\u{e007}';

pub struct Browser {
    session: String,
    _driver: Background,
    _turn: MutexGuard<'static, ()>,
}

impl Browser {
    pub fn start() -> Self {
        // Several at once would starve the tests that run beside them.
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let mut driver = Background::start(Command::new("chromedriver").arg("--port=0"));
        let port = driver.await_line("started successfully on port ").trim_end_matches('.').to_owned();
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-background-networking",
            "--disable-component-update",
            "--window-size=1200,1000",
        ];
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}}}});
        let answer = curl(&format!("http://127.0.0.1:{port}/session"), &[], Some(&wanted.to_string())).json();
        let id = answer["value"]["sessionId"].as_str().unwrap_or_else(|| panic!("{answer}"));
        Self { session: format!("http://127.0.0.1:{port}/session/{id}"), _driver: driver, _turn: turn }
    }

    fn command(&self, path: &str, body: Value) -> Value {
        curl(&format!("{}/{path}", self.session), &[], Some(&body.to_string())).json()["value"].take()
    }

    pub fn open(&self, url: &str) {
        assert_eq!(self.command("url", json!({"url": url})), Value::Null);
    }

    pub fn eval(&self, expression: &str) -> Value {
        self.command("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    #[track_caller]
    pub fn await_text(&self, part: &str) -> String {
        wait_for(part, || {
            self.eval("document.body.innerText").as_str().filter(|text| text.contains(part)).map(Into::into)
        })
    }

    pub fn press(&self, key: char) {
        let actions = json!([{"type": "keyDown", "value": key}, {"type": "keyUp", "value": key}]);
        self.command("actions", json!({"actions": [{"type": "key", "id": "keyboard", "actions": actions}]}));
    }

    /// Replaces what the field holds, as typing would.
    pub fn fill(&self, id: &str, text: &str) {
        wait_until(id, || {
            self.eval(&format!("document.getElementById('{id}')?.select() ?? !!document.getElementById('{id}')"))
                == true
        });
        self.eval(&format!("document.getElementById('{id}').focus()"));
        text.chars().for_each(|key| self.press(key));
    }

    pub fn back(&self) {
        assert_eq!(self.command("back", json!({})), Value::Null);
    }

    /// With the keyboard alone.
    #[track_caller]
    pub fn activate(&self, label: &str) {
        wait_until(label, || {
            self.eval("document.activeElement.textContent") == label || {
                self.press(TAB);
                false
            }
        });
        self.press(ENTER);
    }

    /// Leaves the page under `target/screenshots`, dark and narrow, then light and wide. Returns its two background colours.
    pub fn photograph(&self, name: &str) -> [Value; 2] {
        [("dark", 420), ("light", 1200)].map(|(scheme, width)| {
            let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
            self.command("goog/cdp/execute", json!({"cmd": "Emulation.setEmulatedMedia", "params": features}));
            let size = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
            self.command("goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": size}));
            assert_eq!(
                self.eval("document.documentElement.scrollWidth <= innerWidth"),
                true,
                "{name} is wider than {width}"
            );
            let picture = curl(&format!("{}/screenshot", self.session), &[], None).json()["value"].take();
            let folder = crate::support::project("target/screenshots");
            std::fs::create_dir_all(&folder).unwrap();
            let bytes = base64::engine::general_purpose::STANDARD.decode(picture.as_str().unwrap()).unwrap();
            std::fs::write(folder.join(format!("{name}-{scheme}.png")), bytes).unwrap();
            self.eval("getComputedStyle(document.body).backgroundColor")
        })
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        curl(&self.session, &["--request", "DELETE"], None);
    }
}
