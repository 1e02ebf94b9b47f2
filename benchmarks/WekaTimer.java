import java.io.*;
import java.util.StringJoiner;
import java.util.concurrent.*;
import weka.attributeSelection.*;
import weka.core.Instances;

/** Reads an ARFF file once, then selects for each line of input, so that only selection is timed. */
public class WekaTimer {
    static String select(String method, Instances data) throws Exception {
        StringJoiner answer = new StringJoiner(" ");
        if (method.equals("cfs")) {
            CfsSubsetEval merit = new CfsSubsetEval();
            BestFirst search = new BestFirst();
            search.setOptions(new String[] {"-D", "2"});
            merit.buildEvaluator(data);
            for (int column : merit.postProcess(search.search(merit, data))) answer.add("" + column);
        } else {
            ASEvaluation scores =
                method.equals("infogain") ? new InfoGainAttributeEval() : new ChiSquaredAttributeEval();
            scores.buildEvaluator(data);
            for (int column = 0; column < data.classIndex(); column++)
                answer.add("" + ((AttributeEvaluator) scores).evaluateAttribute(column));
        }
        return answer.toString();
    }

    public static void main(String[] args) throws Exception {
        Instances data = new Instances(new BufferedReader(new FileReader(args[1])));
        data.setClassIndex(data.numAttributes() - 1);
        System.out.println("ready");
        // The work has its own thread, so that a stopped benchmark ends it by closing the input.
        ExecutorService worker = Executors.newSingleThreadExecutor();
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
        while (requests.readLine() != null)
            worker.execute(() -> {
                try {
                    System.out.println(select(args[0], data));
                } catch (Throwable error) {
                    error.printStackTrace();
                    System.exit(1);
                }
            });
        System.exit(0);
    }
}
