// Opens a page. The cookie goes to every port of the host, so a page also needs the proof, which only this origin can
// read and which a browser does not send by itself.
//
// The request is synchronous and the page goes to the parser, so that it loads, scrolls and focuses as any other does.

{
  const PROOF = "toolgate-proof";
  const zone = `${Intl.DateTimeFormat().resolvedOptions().timeZone} ${-new Date().getTimezoneOffset()}`;

  /** @param {string} proof */
  const load = (proof) => {
    const request = new XMLHttpRequest();
    request.open("GET", location.href, false);
    request.setRequestHeader("x-toolgate-proof", proof);
    request.setRequestHeader("x-toolgate-zone", zone);
    request.send();
    return request;
  };

  // Any site can link here with a proof, so a new one is kept only if it works.
  const offered = /^#proof=(\w+)$/.exec(location.hash)?.[1];
  if (offered) history.replaceState(null, "", location.pathname + location.search);
  let page = offered ? load(offered) : null;
  if (offered && page?.status !== 401) localStorage.setItem(PROOF, offered);
  if (!page || page.status === 401) page = load(localStorage.getItem(PROOF) ?? "");
  document.write(page.responseText);
}
