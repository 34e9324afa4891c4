<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="CalcTest" file="/project/CalcTest.php" tests="4" assertions="2" errors="0" warnings="0" failures="1" skipped="2" time="0.016943">
    <testcase name="testAdds" class="CalcTest" classname="CalcTest" file="/project/CalcTest.php" line="1" assertions="1" time="0.010571"/>
    <testcase name="testFails" class="CalcTest" classname="CalcTest" file="/project/CalcTest.php" line="1" assertions="1" time="0.001733">
      <failure type="PHPUnit\Framework\AssertionFailedError">CalcTest::testFails
wrong sum

/project/CalcTest.php:1</failure>
    </testcase>
    <testcase name="testSkips" class="CalcTest" classname="CalcTest" file="/project/CalcTest.php" line="1" assertions="0" time="0.001429">
      <skipped/>
    </testcase>
    <testcase name="testLater" class="CalcTest" classname="CalcTest" file="/project/CalcTest.php" line="1" assertions="0" time="0.003209">
      <skipped/>
    </testcase>
  </testsuite>
</testsuites>
