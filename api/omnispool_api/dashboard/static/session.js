"use strict";
// Sends a page's requests. If the sign-in has expired, it asks for the key and sends them again.

// Only pages with something typed have the dialog. The others go to the sign-in page and back.
const signInAgain = one("#sign-in-again");
const csrfToken = () => one("[name=csrf]").value;

async function answerTo(url, request) {
  const message = "The service did not answer, so it may or may not have been done.";
  const headers = { Accept: "application/json", "X-CSRF-Token": csrfToken(), ...request.headers };
  return fetch(url, { ...request, headers }).then((reply) => reply.json()).catch(() => ({ error: { message } }));
}

// The token is also refused if the user has signed in anew in another tab.
const needsSignIn = (answer) => ["unauthorized", "cross_site_request"].includes(answer.error?.code);

async function whenSignedIn(attempt) {
  const answer = await attempt();
  if (!signInAgain || !needsSignIn(answer)) return answer;
  signInAgain.returnValue = "";
  if (!signInAgain.open) signInAgain.showModal();
  await new Promise((resolve) => signInAgain.addEventListener("close", resolve, { once: true }));
  return signInAgain.returnValue ? attempt() : answer;
}

const sendForm = (form) => whenSignedIn(() => answerTo(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) }));

function sendJson(url, body) {
  const request = { method: body ? "POST" : "GET", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return whenSignedIn(() => answerTo(url, request));
}

signInAgain?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const answer = await answerTo(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
  Object.assign(one("p.bad", form), { hidden: !answer.error, textContent: answer.error?.message ?? "" });
  if (answer.error) return;
  for (const input of all("[name=csrf]")) input.value = answer.csrf;
  form.reset();
  signInAgain.close("signed in");
});
signInAgain?.querySelector("[type=button]").addEventListener("click", () => signInAgain.close());
