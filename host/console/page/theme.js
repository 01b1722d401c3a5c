// Applies the chosen theme before anything is drawn. `frame.js` sets the cookie, which outlasts a change of port.
{
  const chosen = /\bgreentic-theme=(light|dark)\b/.exec(document.cookie);
  if (chosen) document.documentElement.dataset.theme = chosen[1];
}
