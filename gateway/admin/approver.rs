//! Answering for somebody whose identity was proved elsewhere than at the admin port.

use std::sync::Arc;

use super::service::AdminService;
use super::state::Admin;
use super::viewer::Viewer;
use crate::approvals::{Answer, Question};
use crate::config::Identity;
use crate::event::{Access, Id};

/// They have exactly the rights that they would have in the console.
pub struct Approver(AdminService);

impl Approver {
    pub fn in_slack(admin: &Arc<Admin>, identity: Identity, member_id: &str) -> Self {
        let (role, slack_user) = (admin.live.last().auth.role_of(&identity), Some(member_id.to_owned()));
        let viewer = Viewer { identity, role, via: "slack", credential: None, slack_user };
        let access = Arc::new(Access { credential: Some(viewer.credential_name()), address: None });
        let access = admin.live.last().auth.is_on().then_some(access);
        Self(AdminService { admin: Arc::clone(admin), viewer, access })
    }

    pub fn may_answer(&self, question: &Question) -> bool {
        self.0.may_answer(question)
    }

    /// The error says why the answer does not count.
    pub async fn answer(&self, id: Id, answer: &Answer) -> Result<(), String> {
        let answering = async {
            self.0.admit().await?;
            self.0.answer(id, answer).await
        };
        answering.await.map(drop).map_err(|error| error.message)
    }
}
