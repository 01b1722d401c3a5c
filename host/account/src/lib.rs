//! The pages of a server under `/account`: signing in, each caller's own credentials, and approvers' decisions.
//!
//! Start at [`Pages`], whose `route` lists every page. They are plain HTML with no script. A link to one passes through
//! a model, so no address carries any authority: a page acts only for the person who has signed in, in that browser.
//! All that lasts from one request to the next is in a cookie or in the store, so any replica can serve any step.

mod approvals;
mod cookies;
mod credentials;
mod html;
mod links;
mod openid;
mod pages;
mod session;
mod sign_in;
mod visit;

pub use openid::OpenIdOptions;
pub use pages::{Pages, PagesOptions, check_own_secrets};
