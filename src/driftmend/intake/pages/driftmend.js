(() => {
  "use strict";
  const script = document.currentScript;
  const hosted = script.dataset.endpoint;
  const endpoint = new URL(hosted || script.src.replace(/\/driftmend\.js(?=$|\?)/, ""), location.href);
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;

  const addressOf = (dataset) => {
    const address = new URL(endpoint);
    if (dataset) address.searchParams.set("dataset", dataset);
    return address.href;
  };

  // Every try carries the same key, so a lost answer cannot double a row.
  async function send(dataset, rows) {
    const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const request = {
      method: "POST",
      credentials: "omit",
      headers: { "Content-Type": "application/json", Accept: "application/json", "Idempotency-Key": key },
      body: JSON.stringify([].concat(rows).map((row) => ({
        ...(row instanceof FormData ? fieldsOf(row) : row),
        _timezone: zone,
      }))),
    };
    for (let tries = 1; ; tries++) {
      const response = await fetch(addressOf(dataset), request).catch((error) => {
        if (tries === 4) throw error;
      });
      if (response?.ok) return response.json();
      if (response && (response.status < 500 || tries === 4)) {
        const answer = await response.json().catch(() => null);
        throw new Error(answer?.error?.message ?? `HTTP ${response.status}`);
      }
      await new Promise((resolve) => setTimeout(resolve, 250 * 2 ** tries));
    }
  }

  const fieldsOf = (data) => Object.fromEntries([...data.keys()].map((name) => {
    const values = data.getAll(name);
    return [name, values.length > 1 ? values : values[0]];
  }));

  window.driftmend = {
    insertRows: (dataset, rows) => (rows === undefined ? send(null, dataset) : send(dataset, rows)),
    submitEvent: (event) => send(null, event),
  };

  // A control named "action" or "method" hides the form's own property of that name.
  const attribute = (form, name) => Element.prototype.getAttribute.call(form, name) ?? "";
  const postsBack = (form) =>
    attribute(form, "method").toLowerCase() !== "dialog" && attribute(form, "role") !== "search";

  addEventListener("formdata", ({ target, formData }) => {
    if (postsBack(target) && target.querySelector("[type=datetime-local]")) formData.set("_timezone", zone);
  }, true);

  // The server points the markup's forms at the page. This is for those that a script made or changed.
  if (hosted) addEventListener("submit", ({ target }) => {
    if (!postsBack(target)) return;
    target.setAttribute("action", addressOf(attribute(target, "data-dataset")));
    target.setAttribute("method", "post");
  }, true);
})();
