"use strict";
// Before the page is drawn, so that it never flashes in the other theme. A browser may refuse its storage.
try {
  const kept = localStorage.getItem("custodian-theme");
  if (kept) document.documentElement.dataset.theme = kept;
} catch {}
