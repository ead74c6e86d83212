// The address holds the place, which is a section or an open question, and then the view of the table:
// #probe-3f2a9c01d4e7&search=capital&sort=-end. It is all in the fragment, as a host may have signed the query.

let goingBack = false;
addEventListener("popstate", () => {
  goingBack = false;
});

function readAddress() {
  const [place, ...viewParts] = location.hash.slice(1).split("&");
  return { place, view: new URLSearchParams(viewParts.join("&")) };
}

function addressOf({ place, view }) {
  const page = location.href.split("#")[0];
  const fragment = [place, view.toString()].filter(Boolean).join("&");
  return `${page}#${fragment}`;
}

const placeOf = (row) => `probe-${row.address}`;

const isProbe = (place) => place.startsWith("probe-");

// Puts the table's view into the address. A change of the view is no step in the history.
function keepView(view) {
  history.replaceState(null, "", addressOf({ place: "questions", view }));
}

function goTo(place) {
  const current = readAddress();
  const address = addressOf({ place, view: current.view });
  if (isProbe(place) && isProbe(current.place)) {
    if (place === current.place) return;
    // Moving between a question's trials is no step in the history, so that one click still closes the dialog.
    history.replaceState(history.state, "", address);
  } else {
    history.pushState({ pushed: true }, "", address);
  }
  dispatchEvent(new PopStateEvent("popstate"));
}

// Closing a question takes back the step that opened it. One that was opened by its address has no such step, and
// then `showRow` is called with its place.
function leaveProbe(showRow) {
  const { place, view } = readAddress();
  if (goingBack || !isProbe(place)) return;
  if (history.state?.pushed) {
    goingBack = true;
    history.back();
  } else {
    keepView(view);
    byId("details").close();
    showRow(place);
  }
}
